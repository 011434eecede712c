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
  - The course:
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
  - Models:
      - models.md
      - perceptrons.md
      - fusion.md
      - bisection.md
      - variants.md
      - cvxpy.md
  - Solving:
      - solvers.md
      - certificates.md
      - comparing.md
  - Classifying:
      - estimators.md
      - tuning.md
      - fitting.md
      - saved-classifiers.md
      - files.md
      - command-line.md
      - plots.md
  - Reference:
      - benchmarks.md
      - limits.md
      - architecture.md
      - reference.md
      - changelog.md
