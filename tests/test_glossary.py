"""Glossaries: matching, and files as people save them."""

import pytest

import kokanee
from kokanee.text.glossary import TermFinder, read_glossary

ENTRIES = [("town hall", ("Stadthaus", "Stadthauses")), ("Big Apple", ()), ("house", ("Gebäude",))]


def test_terms_match_as_words_longest_first():
    finder = TermFinder([("hall", ["a"]), ("town hall", ["b"]), ("old town", ["c"]), ("US", ["d"]), ("C++", ["C++"])])
    text = "The old Town  Hall shall teach us C++ in a US hall."
    assert [(text[start:end], forms) for start, end, forms in finder.find(text)] == [
        ("Town  Hall", ("b",)), ("C++", ()), ("US", ("d",)), ("hall", ("a",)),
    ]  # fmt: skip


@pytest.mark.parametrize(
    "content",
    [
        "town hall\tStadthaus|Stadthauses\nBig Apple\nhouse\tGebäude",
        "\ufeffSource,Target\r\ntown hall,Stadthaus | Stadthauses\r\n,\r\nBig Apple,\r\n\r\n house , Gebäude \r\n",
        'sep=;\n"town hall";"Stadthaus|Stadthauses"\n"Big Apple";""\n"house";"Gebäude"\n',
        "Our terms, 2026;;\n;;\nDeutsch;Note;EN\nStadthaus|Stadthauses;a, b;town hall\n;;Big Apple\nGebäude;;house\n",
        ",TERM,TRANSLATION\r,town hall,Stadthaus|Stadthauses\r,Big Apple,\r,house,Gebäude\r",
        "source,target\ntown hall,Stadthaus|Stadthauses\nBig Apple,\nhouse\t,Gebäude\n",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "terms.csv").write_bytes(content.encode())
    assert list(read_glossary(tmp_path / "terms.csv", "en", "de", "utf-8")) == ENTRIES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"house,Haus\ncat,Katze,pet\n", "line 2: more than two columns"),
        (b"house,Haus\n,Katze\n", "line 2: 'Katze' has no source term"),
        (b"en,fr\nhouse,maison\n", "no column for de"),
        (b'house,"Haus\ncat,Katze\n', "quotation marks"),
        ("house,Gebäude".encode("cp1252"), "not utf-8 text"),
    ],
)
def test_ambiguous_files_are_refused(t5, tmp_path, content, message):
    (tmp_path / "terms.csv").write_bytes(content)
    with pytest.raises(kokanee.OptionError, match=message):
        t5.translate(["The house"], target="de", glossary=tmp_path / "terms.csv")


def test_translating_with_a_glossary(t5):
    text = "The house is small. We love the Big Apple. The household is large."
    output = t5.translate(text, target="de", glossary=dict(ENTRIES)).text
    assert (
        output.startswith("Das Gebäude ist klein. Wir lieben")
        and "Big Apple" in output
        and output.count("Gebäude") == 1
    )
    assert (
        t5.translate("The <b>house</b>", target="de", glossary=dict(ENTRIES), format="html").text
        == "Das <b>Gebäude</b>"
    )
