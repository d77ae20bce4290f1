"""One module for each name under `datasets`, with two functions of its path and its settings.

`obtain` is called if the path is missing: it makes it, or raises an InputError that says how to.
`list_clips` returns a Listing, and writes nothing.
"""
