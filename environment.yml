# conda env create -f environment.yml, from the project's folder; then conda activate prsbook
name: prsbook
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
