site_name: novikov_opt
theme:
  name: readthedocs
  highlightjs: false
strict: true
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_root_members_full_path: false
nav:
  - index.md
  - Learn:
      - course/index.md
      - course/1-perceptron.md
      - course/2-separation.md
      - course/3-svm.md
      - course/4-certificate.md
      - course/5-kernels.md
      - course/6-smoothness.md
      - course/7-fusion.md
      - course/8-hierarchies.md
      - course/9-own-model.md
      - course/10-parameters.md
      - course/11-own-solver.md
  - Classify a file:
      - fitting.md
      - files.md
      - spectra.md
      - estimators.md
      - tuning.md
      - saved-classifiers.md
  - State a model:
      - models.md
      - variants.md
      - cvxpy.md
      - fusion.md
      - bisection.md
      - certificates.md
  - Compare solvers:
      - comparing.md
      - studies.md
      - solvers.md
      - perceptrons.md
  - Look something up:
      - reference.md
      - command-line.md
      - plots.md
      - limits.md
      - benchmarks.md
      - changelog.md
  - Change the package:
      - contributing.md
      - architecture.md
