site_name: outfold
use_directory_urls: false  # so that the site opens from a folder
strict: true
validation: {anchors: warn, omitted_files: warn}
hooks: [docs/scripts/site_hooks.py]
exclude_docs: __pycache__/
theme:
  name: material
  font: false  # which would come from the network
  features: [content.code.copy, navigation.sections]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences, {toc: {permalink: true}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            force_inspection: true  # as the package imports its names on first use
            inherited_members: true
            filters: ["!^_", "!_request$", "!^from_saved$"]
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
nav:
  - index.md
  - tutorial.md
  - Fit:
      - automatic.md
      - ensembles.md
      - targets.md
      - files.md
      - families.md
      - blending.md
      - recipes.md
      - store.md
      - cluster.md
  - Use:
      - assessment.md
      - explaining.md
      - decisions.md
      - monitoring.md
      - serving.md
      - shipping.md
  - How it works:
      - guide.md
      - switching.md
      - model-file.md
      - benchmarks.md
      - architecture.md
  - Reference:
      - api.md
      - reference/python.md
      - cli.md
      - Every option: reference/commands.md
      - CHANGELOG.md
      - CONTRIBUTING.md
