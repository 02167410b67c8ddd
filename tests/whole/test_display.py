"""Answers in a terminal and in a notebook."""

from xml.etree import ElementTree

import pytest

import funcspace as fs


def cells(answer):
    page = ElementTree.fromstring(answer._repr_html_())
    return [[cell.text for cell in row] for row in page.iter("tr")]


def test_a_distribution():
    answer = fs.distribution(fs.Circuit("and", 0, inputs="plain"), 2)
    assert cells(answer) == [["function", "probability"], ["0011", "0.5"], ["0101", "0.5"]]
    assert repr(answer).splitlines()[1:3] == ["function  probability", "0011      0.5"]


def test_long_tables_are_cut():
    counts = fs.sample(fs.Circuit("and", 0), 12, 10, rng=0)
    table, count = counts.top(1)[0]
    assert cells(counts)[1][:2] == [table[:128] + "...", str(count)]
    assert len(repr(counts)) < 1000


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", 'a & "b"'])
def test_a_users_text_stays_text(name):
    best = fs.rank([fs.Network(2)], [[1, 0], [0, 1]], [0, 1])[0]
    page = ElementTree.fromstring(fs.Ranking((best,), name, notes=(name,))._repr_html_())
    assert [p.text for p in page.iter("small")] == [name]
    assert page.find("p").text == f"Ranked by {name}."


def test_the_name_of_a_users_activation_stays_text():
    answer = fs.rank([fs.Network(2, lambda h: h)], [[1, 0], [0, 1]], [0, 1])
    assert any("<lambda>" in cell for cell in cells(answer)[1])
