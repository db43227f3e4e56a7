"""Write docs/api.md from the docstrings, with griffe2md."""

import re
from pathlib import Path

import griffe
import griffe2md

PAGE = Path(__file__).with_name("api.md")
SOURCE_DIRECTORIES = [PAGE.parents[1] / name for name in ("", "agents", "training")]
OPENING = """# API reference

`make docs` generates this page from the docstrings. [The README](../README.md#manual) lists the
other pages."""

# The documented names of each module. None stands for its `__all__`.
PUBLIC_NAMES = {
    "pyramid_env": None,
    "pyramid_env.solver": None,
    "pyramid_env.jax_env": None,
    "pyramid_env.render.picture": ["picture", "mark_move"],
    "pyramid_agents": None,
    "pyramid_agents.review": ["Review", "Step"],
    "pyramid_agents.widgets": None,
    "pyramid_agents.policy.facts": None,
    "pyramid_training": None,
    "pyramid_training.loading.agents": ["ResolvedAgent"],
    "pyramid_training.integrations.vec_env": ["PyramidVecEnv"],
    "pyramid_training.charts": None,
    "pyramid_training.dataset": ["record_dataset"],
    "pyramid_training.suite": None,
    "pyramid_training.suite.statistics": ["compare_results", "EntryComparison"],
    "pyramid_training.suite.charts": [
        *("task_chart", "plot_performance_profiles", "plot_sample_efficiency"),
        *("curve_chart", "loss_chart"),
    ],
}
# Members that other modules of the project use, and that are not for users.
INTERNAL_MEMBERS = (
    *("board", "choose_actions", "get_known_fingerprint", "get_rollout_steps", "get_scene"),
    *("has_win_value", "hidden", "replace_verdicts", "require_known_order", "resolve", "settings"),
)
CONFIG = {
    "filters": ["!^_", f"!^({'|'.join(INTERNAL_MEMBERS)})$"],
    "heading_level": 3,
    "members_order": "source",
    "separate_signature": False,
    "show_bases": False,
    "show_if_no_docstring": False,
    "show_object_full_path": False,
    "show_root_full_path": False,
    "show_root_members_full_path": False,
    "summary": False,
}


def format_page():
    loader = griffe.GriffeLoader(
        search_paths=SOURCE_DIRECTORIES,
        docstring_parser="google",
        docstring_options={"warnings": False},  # one entry may describe several parameters
    )
    for package in "pyramid_env", "pyramid_agents", "pyramid_training":
        loader.load(package)
    sections = [OPENING]
    for path, names in PUBLIC_NAMES.items():
        module = loader.modules_collection[path]
        sections += [f"## `{path}`", module.docstring.value]
        for name in names or module.exports:
            member = module[name]
            if member.is_module:  # a function that shadows its module, as `odds` does
                member = member[name]
            if not member.is_attribute:
                sections.append(griffe2md.render_object_docs(member, CONFIG))
    # Types link to anchors that only a site generator would create.
    text = re.sub(r"\[([^\[\]]+)\]\(#[^)]*\)", r"\1", "\n\n".join(sections))
    text = re.sub(r"`Settings\(.*\)`", "`Settings(...)`", text)  # its defaults are in a table
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


if __name__ == "__main__":
    PAGE.write_text(format_page(), encoding="utf-8")
