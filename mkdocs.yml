site_name: geomattn
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [style.css]
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn

nav:
  - Home: index.md
  - tutorial.md
  - How to:
      - maps.md
      - variants.md
      - formulas.md
      - manifolds.md
      - parameters.md
      - regions.md
      - plots.md
      - derivations.md
      - theorems.md
      - scan.md
      - profiles.md
      - pytorch-functions.md
      - training.md
      - experiments.md
      - families.md
      - tensor-calculus.md
      - geodesics.md
      - bilinear.md
      - moments.md
      - mobius.md
      - transport.md
  - Look up:
      - command-line.md
      - spec-files.md
      - conventions.md
      - limits.md
      - performance.md
  - Reference:
      - api/geomattn.md
      - api/manifold.md
      - api/ops.md
      - api/plot.md
      - api/derive.md
      - api/theorems.md
      - api/models.md
      - api/experiments.md
      - api/families.md
      - api/bilinear.md
      - api/moments.md
      - api/mobius.md
      - api/transport.md
  - Inside:
      - architecture.md
      - exact-engine.md
      - CONTRIBUTING.md

markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            inherited_members: true
            members_order: source
            group_by_category: false
            show_labels: false
            show_attribute_values: false
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_source: false
            show_root_full_path: false
            show_root_toc_entry: false
