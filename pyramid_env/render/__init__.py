"""Render a game as text, an image or HTML."""
