"""Whatever hides secrets agrees on which names hold one."""

import pytest

import rlmc
from rlmc.models.credentials import known_secrets


@pytest.mark.parametrize(
    "name", ["password", "PWD", "sslpassword", "access_token", "api_key", "odbc_connect"]
)
def test_a_misplaced_url_keeps_its_secret_parameters_out_of_the_message(name, command, save):
    url = f"postgresql://127.0.0.1/x?sslmode=require&{name}=hush"
    status, out, err = command("run", url, save("a.txt", "a"))
    assert status == 2 and f"sslmode=require&{name}=***" in err and "hush" not in out + err


def test_the_working_folder_is_no_secret(monkeypatch):
    monkeypatch.setenv("PWD", "/home/ann/project")
    monkeypatch.setenv("DB_PASSWORD", "hush-hush")
    assert {"/home/ann/project", "hush-hush"} & {*known_secrets()} == {"hush-hush"}


def test_an_expression_that_looks_like_a_parameter_is_quoted_as_it_was_written():
    with pytest.raises(rlmc.Refused, match="n>1&passed==1"):
        rlmc.run(lambda P: P.rows().where("n>1&passed==1 +"), [{"n": 1}])
