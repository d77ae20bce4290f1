"""Heat maps and scores, drawn on footage."""
