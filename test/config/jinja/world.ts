// What the templates of answers.txt can see.
export const CONTEXT = {
  opts: { pool_size: 4, minion: { master: "salt.example.com", grains: { roles: ["web"] } } },
  vm: { name: "web1", priv_key: "line 1\nline 2" },
  minion: "id: web1\n",
  hosts: [
    { name: "web1", role: "web", cpu: 2, zone: "a" },
    { name: "db1", role: "db", cpu: 8 },
    { name: "web2", role: "web", cpu: 1 },
  ],
};

export const FILES = {
  "sizes.yaml": "web: {count: {{ 1 + 2 }}}\n10: {count: 1}\ndb:\n  count: 1.0\n",
  "zones.json": '["a", "b"]\n',
  "part.txt": "part of {{ who | default('nobody') }}\n",
  "loop.txt": "{{ loop is defined }}",
  "sub/inner.txt": "inner {% include 'part.txt' %}",
  "base.jinja": "{% block a %}base{% endblock %}",
  "lib.jinja":
    "{% set domain = 'example.com' %}{% set _private = 1 %}{% macro vm(n) %}{{ n }}.{{ domain }}/{{ opts.pool_size }}{% endmacro %}\n",
};
