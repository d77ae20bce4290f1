"""One trainer for every network, frozen or not, and what feeds it."""
