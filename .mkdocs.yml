site_name: skhw
site_description: Lasso, logistic and softmax regression for scikit-learn
strict: true
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Getting started: index.md
  - Guide:
      - Choosing an estimator: estimators.md
      - Tables: tables.md
      - Objectives and λ: objectives.md
      - Choosing λ and T: tuning.md
      - From a fit to a report: inference.md
      - Plotting: plotting.md
      - Scaling with Dask: scaling.md
      - Tensors and GPUs: devices.md
      - Warnings and limits: limits.md
      - From other libraries: other-libraries.md
  - Background:
      - The studies: studies.md
      - Data sets: datasets.md
      - The mathematics: mathematics.md
      - Performance: performance.md
  - API reference:
      - Estimators: api/estimators.md
      - Paths and cross-validation: api/selection.md
      - Data, metrics and SVD: api/tools.md
      - Plotting: api/plotting.md
  - Project:
      - Architecture and contributing: architecture.md
      - Changelog: changelog.md

exclude_docs: hooks/
hooks: [docs/hooks/mathml.py, docs/hooks/reference.py]
extra_css: [site.css]

markdown_extensions:
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_unknown_params: false }
            inherited_members: true
            show_bases: false
            show_root_heading: true
            show_source: false
