"""How results look in a terminal."""

from rlmc.cli.main import main


def test_wide_characters_line_up_in_a_pipe(tmp_path, capsys):
    program, table = tmp_path / "all.py", tmp_path / "rows.csv"
    program.write_text("import rlmc\n\nmain = rlmc.program(lambda P: P.rows())\n")
    table.write_text("name,city\n你好吗,a\nabcdef,b\n", encoding="utf-8")
    assert main(["run", str(program), str(table)]) == 0
    assert capsys.readouterr().out == "name    city\n你好吗  a\nabcdef  b\n"
