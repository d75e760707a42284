site_name: latentia
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
markdown_extensions: [tables, fenced_code]
exclude_docs: |
  pictures.py
  __pycache__/
extra_css: [style.css]
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      custom_templates: docs/templates
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false, warnings: false}
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - coming-from.md
  - Models:
      - gaussian-mixtures.md
      - variational.md
      - families.md
      - latent-classes.md
      - regressions.md
      - subjects.md
      - hidden-markov-models.md
      - switching-regressions.md
      - state-space.md
      - factors.md
      - nmf.md
      - your-own-model.md
      - gallery.md
  - Using them:
      - real-tables.md
      - time.md
      - choosing.md
      - errors.md
      - large-data.md
      - saving.md
      - combinations.md
      - command.md
      - files.md
  - Behind them:
      - em.md
      - how-fits-work.md
      - benchmarks.md
      - architecture.md
      - reference.md
