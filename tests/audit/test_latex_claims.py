"""Claims as they stand in a paper's source."""

import re
from dataclasses import replace

import pytest

import derive
from derive.audit.latex import vocabulary
from derive.audit.reading import read_claims_file
from derive.errors import InputError
from derive.language.latex.reading import parse_latex

PASTED = r"""
model = "telegraph"
integers = ["n"]

[notation]
k_on = '\sigma_u'
k_off = '\sigma_b'
k_syn = '\rho'
mean = '\langle n \rangle'
"P/1" = 'p_{#1}'

[define]
c = '$c = \frac{\sigma_u + \sigma_b}{v}$'
"F(x)" = '${}_1F_1\left(\frac{\sigma_u}{v}; c; \frac{\rho}{v}(x - 1)\right)$'

[[claim]]
id = "law"
latex = '''\begin{equation} p_n = \frac{(\rho/v)^n}{n!} \frac{(\sigma_u/v)_n}{(c)_n}
  \,{}_1F_1\Big(\frac{\sigma_u}{v} + n; c + n; -\frac{\rho}{v}\Big), \quad n = 0, 1, \ldots
  \label{law} \end{equation}'''

[[claim]]
id = "mean"
latex = '\langle n \rangle = F^\prime(1) = \frac{\rho \sigma_u}{v^2 c}'

[[claim]]
id = "misprint"
assume = ['$\sigma_u > \sigma_b$']
notation = { fano = '\rho_F' }
latex = '\rho_F = 1 + \frac{\rho \sigma_u}{v^2 c (c + 1)}'
"""


def test_pasted_claims_get_the_verdicts_of_what_they_say(tmp_path):
    (file := tmp_path / "pasted.claims.toml").write_text(PASTED)
    audit = derive.check(file)
    assert [result.verdict for result in audit.results] == ["proved", "proved", "refuted"]
    assert audit["misprint"].claim.statement.text == "fano == 1 + k_syn*k_on/(v^2*c*(c + 1))"
    shown = audit._repr_markdown_()
    assert r"\rho_F" in shown and r"\sigma_u" in shown


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        (r"latex = '\mathrm{mean} = k_{syn}/v a'", r":4: at character 27.*unknown symbol 'a'"),
        (r"latex = 'v/v v = v'", r":4: .*v/\(v\*v\) or v/v\*v"),
        ('latex = "v = \\tau"', "single quotes"),
        ("latex = 'v = v'\nstatement = 'v == v'", "not both"),
        ("latex = 'v = v'\nnotation = { \"P/2\" = 'p_{#1}' }", "#1, #2 once each"),
    ],
)
def test_a_mistake_is_reported_at_its_line(tmp_path, claim, message):
    (file := tmp_path / "bad.claims.toml").write_text(f'model = "poisson"\n\n[[claim]]\n{claim}\n')
    with pytest.raises(InputError, match=message):
        derive.check(file)


def test_the_papers_displays_are_read_but_for_those_about_any_state_or_path(public):
    source = (public.parent / "sources" / "three-state-zinb.txt").read_text(encoding="utf-8")
    file = read_claims_file("three_state")
    names = vocabulary([file.model], file.definitions, "mnk", ["z", "beta", "gamma"], file.entries[0].notation)
    general = re.compile(r"\(i[,_^]|\\cdots")
    displays = [display for display in re.findall(r"\$\$.*?\$\$", source, re.DOTALL) if not general.search(display)]
    assert len(displays) == 53
    for display in displays:
        parse_latex(display, replace(names, limiting=True))
