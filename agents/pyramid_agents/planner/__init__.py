"""Search over the player's information set, with no access to the order of the unseen cards."""
