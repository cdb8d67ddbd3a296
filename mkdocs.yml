site_name: abc-control
site_description: Learn a controller from logged decisions, and show the past cases behind every action.
strict: true
use_directory_urls: false  # so that the pages open from disk

theme:
  name: readthedocs
  highlightjs: false  # it would load from a CDN
  navigation_depth: 2
extra_css: [style.css]
hooks: [docs/search/hook.py]
exclude_docs: search/hook.py

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - logs.md
      - formats.md
      - events.md
      - trials.md
      - harms.md
      - decisions.md
      - report.md
      - edits.md
      - evaluation.md
      - assessment.md
      - operating.md
      - research.md
      - forecasts.md
      - reasons.md
      - cluster.md
  - Understand:
      - method.md
      - beliefs.md
      - estimators.md
      - vocabulary.md
      - results.md
  - Reference:
      - reference/controller.md
      - reference/dataset.md
      - reference/config.md
      - reference/decision.md
      - reference/evaluation.md
      - reference/assessment.md
      - reference/operating.md
      - reference/forecast.md
      - reference/reasons.md
      - reference/solvers.md
      - reference/simulators.md
      - model-file.md
  - Develop:
      - architecture.md
      - data.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
