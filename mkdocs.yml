site_name: netgame
site_dir: build/site
use_directory_urls: false  # so that the site opens from a folder
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: readthedocs
  highlightjs: false  # which would be fetched from another site
extra_css: [site.css]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members: false
            inherited_members: true
            docstring_section_style: list
nav:
  - Start: index.md
  - gallery.md
  - glossary.md
  - Tutorials:
      - tutorials/privacy-officer.md
      - tutorials/researcher.md
      - tutorials/yelp-download.md
  - Tasks:
      - tasks/files.md
      - tasks/python.md
      - tasks/audit.md
      - tasks/synthetic-audit.md
      - tasks/tradeoff.md
      - tasks/tables.md
      - tasks/equilibria.md
      - tasks/privacy.md
      - tasks/ledger.md
      - tasks/statement.md
      - tasks/learning.md
      - tasks/identifiability.md
      - tasks/games.md
      - tasks/peer-effects.md
      - tasks/model-audit.md
      - tasks/yelp.md
      - tasks/scale.md
      - tasks/devices.md
  - Reference:
      - reference/commands.md
      - reference/names.md
      - reference/api.md
      - reference/registries.md
      - reference/formats.md
      - reference/records.md
  - Methods and proofs:
      - methods/papers.md
      - methods/auditing.md
      - methods/estimators.md
      - methods/censored.md
      - methods/game-methods.md
      - methods/identifiability.md
      - methods/inverse-questions.md
      - methods/guarantees.md
      - methods/sensitivity.md
      - methods/sampler.md
      - methods/proofs.md
      - methods/linkthief.md
      - methods/pretraining.md
      - methods/study.md
  - Measurements:
      - methods/performance.md
      - methods/claims.md
      - methods/data.md
