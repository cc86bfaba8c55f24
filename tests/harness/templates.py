"""Chat templates that between them use all of Jinja that Wherry has."""

from harness.text import CHATML

# In the manner of the published families.
WHOLE = {
    "chatml": CHATML,
    "alternating": """{{ bos_token }}
{%- if messages[0]['role'] == 'system' -%}
    {%- set prefix = messages[0]['content'] + '\n\n' -%}
    {%- set turns = messages[1:] -%}
{%- else -%}
    {%- set prefix, turns = "", messages -%}
{%- endif -%}
{%- for message in turns -%}
    {%- if (message['role'] == 'user') != (loop.index0 % 2 == 0) -%}
        {{ raise_exception("roles must take turns") }}
    {%- endif -%}
    {{ '<|im_start|>' + ('model' if message.role == 'assistant' else message.role) + '\\n'
        + (prefix if loop.first else "") }}
    {%- if message.content is string -%}
        {{ message.content | trim }}
    {%- elif message.content is iterable -%}
        {{ message.content | some_filter_for_pictures(0.5) }}
    {%- endif -%}
    {{ eos_token }}
{% endfor %}
""",
    "dated": """{%- if not date is defined %}
    {%- set date = strftime_now("%b %Y") if strftime_now is defined else "long ago" %}
{%- endif %}
{#- The system prompt goes first. #}
{%- set system = messages | selectattr("role", "equalto", "system") | map(attribute="content") %}
{{- "Today: " ~ date ~ "\\n" ~ system | join("\\n") }}
{%- if tools is not none %}{{ tools | tojson(indent=4) }}{% endif %}
{%- for message in messages if not (message.role == "system" or 'tool_calls' in message) %}
    {{- '<|im_' + 'start|>' + message.role | capitalize + ': ' + message.content | trim }}
    {{- eos_token if not loop.last }}
{%- endfor %}""",
    "thinking": """{%- set ns = namespace(last=messages|length - 1, found=false) %}
{%- for message in messages[::-1] %}
    {%- if not ns.found and message.role == "user" and not message.content.startswith('<t>') %}
        {%- set ns.found = true %}
        {%- set ns.last = messages|length - 1 - loop.index0 %}
    {%- endif %}
{%- endfor %}
{%- macro turn(role, text, end='<|im_end|>') %}<|im_start|>{{ role }}
{{ text }}{{ end }}{% endmacro %}
{%- for message in messages %}
    {%- set text = message.content %}
    {%- if message.role == 'assistant' and '</think>' in text and loop.index0 < ns.last %}
        {%- set text = text.split('</think>')[-1].lstrip('\\n') %}
    {%- endif %}
    {%- generation %}{{ turn(message.role, text=text) }}{% endgeneration %}
{%- endfor %}
{{- turn('assistant', '<think></think>' if thinks is defined and thinks is false else '', '') }}""",
}

STATEMENTS = [
    "a  {% if true %}  \n b\n\t {% endif %}\n c\n",
    "  {%+ if true +%}\n a {#- x -#} b {# y #}\n c\n  {# z #}  {{ 1 }}\n {% endif -%} \n d\n\n",
    "a\r\nb\rc {{- ' x ' -}} \u3000 d {{ '}}' }} {{ {'a': {'b': 1}}['a'].b }} { } %} #}",
    "{% set x = 1 %}{% for i in [1, 2] %}{{ x }}{% set x = x + i %}{{ x }}{% endfor %}{{ x }}",
    "{% for i in range(9) %}{% if i == 1 %}{% continue %}{% elif i > 3 %}{% break %}{% endif %}"
    "{{ i }}{% else %}none{% endfor %}{% for i in [] %}x{% else %}empty{% endfor %}",
    "{% for i in [1] %}{% break %}{% else %}broken{% endfor %}",
    "{% for a in 'xyz' if a != 'y' %}{% for b in [1, 2] %}{{ loop.revindex }}{% endfor %}"
    "{{ loop.index }}{{ loop.length }}{{ loop.revindex0 }}{{ loop.previtem }}{{ loop.nextitem }}"
    "{% endfor %}",
    "{% for k, v in {'a': 1, 'b': 2, 'a': 3}.items() %}{{ k }}={{ v }};{% endfor %}",
    "{% for (k, v) in messages[0] | items %}{{ k }}{% endfor %}{% for k in messages[0] %}{{ k }}"
    "{% endfor %}{% for k in missing %}x{% endfor %}",
    "{% set text %} a{{ 1 }} {% set inner = 1 %}{% endset %}[{{ text | trim }}{{ inner }}]",
    "{% macro f(n, by=n) %}{{ n }}{{ by }}{{ late }}{{ own }}"
    "{{ f(n - 1, by=7) if n }}{% endmacro %}"
    "{% set late = '!' %}{% for own in [1] %}{{ f(2) }}{% endfor %}",
    "{% set ns = namespace(all=[]) %}{% for m in messages %}{% set ns.all = ns.all + [m.role] %}"
    "{% endfor %}{{ ns.all | join(',') }}{{ ns.missing }}",
]

EXPRESSIONS = r"""
1 + 2 * 3 - -4, (1 + 2) * 3, 'a' + 'b' ~ 1 * 2, -1 | string
7 // 2, -7 // 2, 7 % -2, -7 % 2, 2 * 'ab', [1] * 2 + [3], true + 1, +3
1 ~ 2 ~ none ~ true ~ missing, 'a' 'b' "c"
1 < 2, 2 <= 2, 'b' > 'ab', 'a' >= 'b', 1 == true, [1] == (1,), {'a': 1, 'b': 2} == {'b': 2, 'a': 1}
'b' in 'abc', '' in '', 2 not in [1], 'a' in {'a': 1}, 1 in missing, not 1 in [2]
0 or '' or 'x', 1 and [] and 2, none or none, not [], not {}, not 0, not '0'
'abcdef'[1:-1], 'abcdef'[::-2], 'abc'[5:], 'abc'[-9:2], [1, 2, 3][2:0:-1], '\u00e9\U0001F600x'[1]
[1, 2][-1], [1, 2][2] is defined, [[1]].0.0, none.x is defined, 'a'.x is defined, {1: 2}[1]
'\a\b\f\v\x41\101\'\"\\\t'
' a \u00a0\x1c'.strip(), 'xxaxy'.lstrip('x'), 'xxaxy'.rstrip('xy'), 12 | trim, 'xax' | trim('x')
' a  b\tc '.split(), ' a b c '.split(none, 1), 'a,b,,'.split(','), 'a,b,c'.split(',', maxsplit=1)
''.split(), ''.split(','), 'aaa'.replace('aa', 'b'), 'ab'.replace('', '-')
'aaa' | replace('a', 1, 2), 'abc'.find('c'), 'abc'.find('x')
'abc'.startswith(('x', 'ab')), 'abc'.endswith('xabc'), '-'.join('ab')
'aB c1d'.upper(), 'aB@[' | lower, 'aB cD' | capitalize, "it's aB1c".title()
{'a': 1}.get('a'), {'a': none}.get('a', 2), {}.get('a'), {}.get('a', 3), {'a': 1}.values() | list
{'a': 1}.keys() | list, 'ab' | list, 'ab' | first, [1, 2] | last, [] | first is defined
'abc' | reverse, [1, 2] | reverse | list, 'abc' | length, missing | count, {'a': 1} | length
missing | default('x'), '' | default('x'), '' | d('x', true), none | default(1), missing | default
'12' | int, '-3' | int, true | int, none | int, 1 | string, [1, 'a', none] | join('|')
[0, 1, 2] | select | list, [0, 1, 2, 3] | reject('odd') | list, [1, 2] | select('in', [2]) | list
messages | rejectattr('role', 'ne', 'user') | map(attribute='role') | map('upper') | list
false is false and 1 | string is string or 2, not 1 == 2 and 3
not ([] | select), messages | selectattr('name') | list, [' a '] | map('trim') | list
range(3) | list, range(1, 7, 2) | list, range(3, 0, -1) | list, range(0) | list
1 is number, true is number, true is integer, true is boolean, 1 is true, none is none, 2 is even
'' is sequence, {} is mapping, [] is mapping, 1 is iterable, missing is iterable
missing is undefined, 'a' if 0 else 'b' if 0 else 'c'
1 is eq 1, 1 is not in [1], 1 is lt(2), 1 is le 0, 1 is gt 0, 1 is ge 2
{'a': [1, {'b': none}, [], {}], 1: true} | tojson(indent=2), '\n"\\\x01\x7f\u00e9<' | tojson
messages, bos_token is defined, eos_token, tools, documents, add_generation_prompt
""".strip().splitlines()

SMALL = STATEMENTS + ["{{ [" + line + "] | tojson }}" for line in EXPRESSIONS]
