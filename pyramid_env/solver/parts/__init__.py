"""The data structures and the move generation that the search and its bounds share."""
