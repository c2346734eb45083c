"""What a model shows of itself at a prompt and in a notebook."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

import streamkde as sk
from streamkde._core.learners.description import is_a
from tests.catalogue import answers, every_model, fed, learn, name_of, taught

DENSITIES = [model for model in every_model() if is_a(model, "density") or is_a(model, "seasonal")]
ODD = '<script>alert("&")</script>\x1b[2J'


def page(density):
    return ElementTree.fromstring(density._repr_html_())


@pytest.mark.parametrize("blank", every_model(), ids=name_of)
def test_an_empty_model_shows_the_call_that_makes_it(blank):
    again = eval(repr(blank), {name: getattr(sk, name) for name in sk.__all__})
    assert answers(learn(again, 0, 60)) == answers(learn(blank.clone(), 0, 60))


def test_nested_settings_and_what_was_learned_are_shown():
    model = sk.BayesClassifier(sk.Independent(sk.KDE(bandwidth=0.5), {"b": sk.Categorical(1.0)}))
    inner = "Independent(KDE(bandwidth=0.5), per_feature={'b': Categorical(alpha=1.0)})"
    call = f"BayesClassifier({inner})"
    assert repr(model) == call
    taught(model, [({"a": 1.0, "b": "on"}, "cat"), ({"a": 2.0, "b": "off"}, "dog")])
    assert repr(model) == f"<{call}: n_samples=2, classes=['cat', 'dog'], feature_names=['a', 'b']>"
    assert repr(fed(sk.KDE(bandwidth=2), [1, 2, None, 6])) == (
        "<KDE(bandwidth=2): n_samples=3, n_missing=1, mean=3, var=7, current_bandwidth=2>"
    )
    assert repr(fed(sk.Categorical(), "abb")) == "<Categorical(): n_samples=3, mode='b'>"
    assert repr(fed(sk.Monitor(), [1, 2])) == "<Monitor(): n_seen=2, columns=['value']>"


def test_a_wide_model_stays_short():
    density = fed(sk.MultivariateGaussian(), [dict.fromkeys(range(50), x) for x in (1.0, 2.0)])
    assert "and 44 more]" in repr(density) and len(repr(density)) < 200
    assert len(page(density).findall("svg")) == 6


@pytest.mark.parametrize("blank", DENSITIES, ids=name_of)
def test_every_density_draws_itself_and_is_left_as_it_was(blank):
    density = blank.clone()
    assert [part.tag for part in page(density)] == ["pre"]
    for start, stop in ((0, 1), (1, 2), (2, 60)):
        drawn = page(learn(density, start, stop))
        assert drawn.find("pre").text == repr(density) and len(drawn) > 1
        assert not re.search(r"\b(nan|inf)\b", "".join(map(str, (e.attrib for e in drawn.iter()))))
    assert drawn.find("svg") is not None
    assert answers(learn(density, 60, 70)) == answers(learn(blank.clone(), 0, 70))


def test_the_curve_lies_on_its_axis():
    svg = page(fed(sk.Gaussian(), [8, 10, 12])).find("svg")
    ticks = [(float(tick.get("x")), float(tick.text)) for tick in svg.findall("text")[1:]]
    points = np.array([point.split(",") for point in svg.find("polyline").get("points").split()])
    across, down = points.astype(float).T
    truth = stats.norm(10, 2).pdf(np.polyval(np.polyfit(*np.transpose(ticks), 1), across))
    assert (down.max() - down) / np.ptp(down) == pytest.approx(truth / truth.max(), abs=0.01)


def test_users_text_stays_text():
    rows = [{ODD: x, ODD + "!": 1.0} for x in (1.0, 2.0, 4.0)]
    for density in fed(sk.Categorical(), [ODD]), fed(sk.MultivariateKDE(), rows):
        assert page(density).find(".//script") is None
        assert "<script>alert" in "".join(page(density).find("svg").itertext())
        assert "\x1b" not in repr(density)


def test_drawing_needs_no_matplotlib():
    program = (
        "import sys; sys.modules['matplotlib'] = None; import streamkde as sk;"
        "kde = sk.KDE(); kde.update_many([1, 2, 4]); assert '<polyline' in kde._repr_html_()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
