"""The Gymnasium environments, and the batch of games that they share."""
