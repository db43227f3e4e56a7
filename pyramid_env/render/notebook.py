"""Render the solver's results as HTML, for notebooks and reports."""

from html import escape

from PIL import Image

from pyramid_env.render.layout import Target
from pyramid_env.render.picture import Mark, Marks, encode_png_uri, mark_move, picture
from pyramid_env.solver import Explanation, Solution
from pyramid_env.solver.reasons.explanation import explain_loss
from pyramid_env.solver.solution import group_moves


def render_solution_html(solution: Solution) -> str:
    """The table with each card numbered by the step that removes it, and the steps under it."""
    start, steps = solution.start, group_moves(solution.moves)
    if solution.winnable is False and not steps:
        explanation = explain_loss(start)
        return render_figure_html(
            picture(start, mark_locked_cards(explanation), solution.headline), str(explanation)
        )
    marks: dict[Target, Mark] = {}
    for move in solution.moves:
        if move.cards:
            marks |= mark_move(move, "plain", str(steps.index(move.name) + 1))
    line = ", ".join(f"({n}) {step}".replace(" ", "\xa0") for n, step in enumerate(steps, 1))
    return render_figure_html(picture(start, marks, solution.headline), line)


def mark_locked_cards(explanation: Explanation) -> Marks:
    """Marks for the cards of a deadlock; those that lack a partner are red."""
    stuck, others = Mark("bad", "stuck"), Mark("chosen" if explanation.needy else "bad")
    return {card: stuck if card in explanation.needy else others for card in explanation.cards}


def render_figure_html(image: Image.Image, text: str) -> str:
    """`image`, with the escaped `text` under it."""
    return (
        f'<div style="max-width: {image.width}px">'
        f'<img src="{encode_png_uri(image)}" alt="The table" '
        f'style="max-width: 100%"><p>{escape(text)}</p></div>'
    )
