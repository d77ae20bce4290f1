"""Which clips show the same footage or the same camera, judged from their thumbnails.

Matrix products are only taken of whole numbers small enough to be exact, so no decision depends on
the processor or on the number of threads.
"""
