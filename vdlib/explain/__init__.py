"""Where and when a model looked: Grad-CAM, Grad-CAM++ and frame weights."""
