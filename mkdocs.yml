site_name: nestlap
site_description: Fast Bayesian inference for latent Gaussian models

theme:
  name: readthedocs
  hljs_languages: [rust, toml]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [scripts/mkdocs_hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - installing.md
      - coming-from-r.md
  - Tutorials:
      - mixed-models.md
      - survival.md
      - ordinal-outcomes.md
      - meta-analysis.md
      - forecasting.md
      - smooths.md
      - disease-mapping.md
      - geostatistics.md
      - surveys.md
      - point-patterns.md
  - Models:
      - formulas.md
      - blocks.md
      - graphs.md
      - spatial-fields.md
      - families.md
      - priors.md
      - joint-models.md
  - Fitting:
      - tiers.md
      - expectation-propagation.md
      - verdict.md
      - convergence-status.md
      - batches.md
  - Results:
      - predictions.md
      - reporting.md
      - model-comparison.md
      - plots.md
      - saving.md
  - Extending:
      - writing-a-block.md
      - embedding.md
      - architecture.md
  - Reference:
      - api.md
      - glossary.md
      - method.md
      - performance.md
      - calibration.md
      - limits.md
