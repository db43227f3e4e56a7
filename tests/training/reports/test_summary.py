import io

import pytest
from rich.console import Console

from pyramid_training.reports.summary import Table, print_tables


@pytest.mark.parametrize("width", [30, 50, 80, 200])
def test_a_wide_table_is_split_so_that_no_name_or_value_is_wrapped(width):
    header = ["entry", *(f"task-number-{index}" for index in range(8))]
    values = [f"{index}1.5%" for index in range(8)]
    output = io.StringIO()
    print_tables(
        [Table(header, [["maskable-ppo", *values]])], [], Console(file=output, width=width)
    )
    lines = [line.split() for line in output.getvalue().splitlines()]
    for name, expected in ("entry", header[1:]), ("maskable-ppo", values):
        assert [word for line in lines if line[:1] == [name] for word in line[1:]] == expected
