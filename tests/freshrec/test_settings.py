import pytest

from freshrec.settings import load_settings
from recsys.errors import FreshrecError


@pytest.fixture
def file(tmp_path):
    return tmp_path / "freshrec.toml"


def test_variables_beat_the_file_and_flags_beat_both(file, monkeypatch):
    file.write_text('port = 1\nnamespace = "file"\ndata = "file"\n[engine.weights]\nview = 2\n')
    monkeypatch.setenv("FRESHREC_PORT", "2")
    monkeypatch.setenv("FRESHREC_NAMESPACE", "variable")
    monkeypatch.setenv("FRESHREC_ENGINE__WEIGHTS__POKE", "0.5")
    monkeypatch.setenv("FRESHREC_ENGINE__RATING_SCALE", "[0, 10]")
    settings = load_settings(file, port=3, data=None)
    assert (settings.data, settings.namespace, settings.port) == ("file", "variable", 3)
    assert (settings.engine.weights, settings.engine.rating_scale) == ({"view": 2, "poke": 0.5}, (0, 10))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prot = 1", "unknown key `prot`"),
        ("[engine]\nalpah = 1", "unknown key `alpah` - at `engine`"),
        ("port = 0", "`port`"),
        ('namespace = "../up"', "namespace takes"),
        ("[engine.weights]\nrefund = 1", "takes no weight"),
        ("port =", "cannot read the settings"),
    ],
)
def test_a_bad_setting_is_named(file, text, cause):
    file.write_text(text)
    with pytest.raises(FreshrecError, match=cause):
        load_settings(file)


def test_an_unknown_variable_is_named(monkeypatch):
    monkeypatch.setenv("FRESHREC_KAFAK", "x")
    with pytest.raises(FreshrecError, match="FRESHREC_KAFAK"):
        load_settings(None)
