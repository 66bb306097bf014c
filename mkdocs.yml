site_name: liveoct
site_description: Real-time optical coherence tomography in Python
copyright: For research use, not a medical device.
strict: true
use_directory_urls: false  # so that the site also opens from a folder

theme:
  name: material
  font: false  # a theatre PC is offline
  palette:
    primary: blue grey
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs]
extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [tools/reference_pages.py]

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [stream, plugins, drivers]
          options:
            docstring_style: null
            filters: ["!^_", "!^model_config$"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true

nav:
  - Home:
      - index.md
      - Coming from MATLAB, OCTproZ or vortex: coming-from.md
      - glossary.md
  - Guides:
      - Start:
          - guides/install.md
          - guides/first-run.md
          - guides/open-your-files.md
          - guides/export.md
      - At the scanner:
          - guides/connect-a-scanner.md
          - guides/calibrate.md
          - guides/multiple-scattering.md
          - guides/record-and-replay.md
          - guides/change-a-run.md
          - guides/navigation.md
      - Analyse:
          - guides/notebooks.md
          - guides/train-a-classifier.md
          - guides/onnx-network.md
          - guides/stain.md
          - guides/many-recordings.md
      - Extend:
          - guides/write-a-stage.md
          - guides/write-a-sink.md
          - guides/write-a-camera-driver.md
          - guides/side-arrays.md
          - guides/results-by-group.md
          - guides/lazy-results.md
          - guides/gpu.md
          - guides/second-computer.md
  - Reference:
      - Running:
          - reference/commands.md
          - reference/options.md
          - reference/console.md
          - reference/control.md
          - reference/recording.md
          - reference/faults.md
      - Pipelines:
          - reference/pipelines.md
          - reference/stages.md
          - reference/arrays.md
          - reference/models.md
      - Scanners:
          - reference/system-files.md
          - reference/scan-patterns.md
          - reference/drivers.md
          - reference/simulator.md
      - Files:
          - reference/reading.md
          - reference/plausibility.md
          - reference/exports.md
          - reference/outputs.md
          - formats.md
      - Python:
          - reference/python.md
          - reference/plugins.md
          - reference/installed.md
          - reference/api.md
          - reference/testing.md
  - How it works:
      - methods/attenuation.md
      - methods/surgical-field.md
      - methods/classification.md
      - methods/spectroscopy.md
      - methods/calibration.md
      - architecture.md
      - runtime.md
      - performance.md
      - development.md
