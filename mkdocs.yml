site_name: cautious
site_description: Classify texts and linked records, and abstain when unsure.
use_directory_urls: false # so that the built pages also open from a folder

theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another site

nav:
  - index.md
  - Guides:
      - text.md
      - labelling.md
      - teacher.md
      - graphs.md
      - fraud.md
      - events.md
      - error-targets.md
      - own-model.md
      - serving.md
      - evaluation.md
      - papers.md
      - embedding.md
  - Reference:
      - api.md
      - command-line.md
      - files.md
      - saving.md
  - results.md
  - development.md

# --strict fails only on warnings, and by default these are mere notes.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - autorefs:
      link_titles: false # they would show private paths
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false # read the sources, so that nothing need be compiled
            docstring_style: numpy
            docstring_section_style: list
            extensions: [griffe_inherited_docstrings] # or overrides, such as decide, are left out
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            # Both would show private names.
            show_bases: false
            show_source: false
