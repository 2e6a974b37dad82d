site_name: raggedpc
site_description: Exact, fast operations on batches of point clouds of different sizes
use_directory_urls: false # the built manual opens from a folder

theme:
  name: material
  font: false # no request leaves the page
  features: [navigation.sections, content.code.copy]

nav:
  - index.md
  - install.md
  - data-model.md
  - Operations:
      - operations/radius-search.md
      - operations/knn.md
      - operations/poisson.md
      - operations/sampling.md
      - operations/boxes.md
      - Boxes, IoU and NMS: operations/detection.md
      - operations/voxels.md
      - operations/trilinear.md
      - operations/geometry.md
      - operations/terrain.md
      - operations/fitting.md
      - operations/spatial.md
      - operations/ragged-arrays.md
  - Guides:
      - examples.md
      - files.md
      - command-line.md
      - surveys.md
      - viewing.md
      - pytorch.md
      - dask.md
      - migrating.md
      - From OpenPCDet and mmcv: migrating-detectors.md
  - File formats:
      - formats/las.md
      - formats/scanners.md
      - formats/ply-pcd.md
      - formats/text.md
      - formats/kitti.md
      - formats/parquet.md
      - formats/tables.md
      - formats/arrays.md
  - benchmarks.md
  - API reference:
      - reference/cloud.md
      - reference/results.md
      - reference/functions.md
      - reference/integrations.md
  - Contributing:
      - contributing/architecture.md
      - contributing/testing.md
      - contributing/numba-kernels.md
      - contributing/cuda.md
      - contributing/cuda-kernels.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets: { check_paths: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warnings: false } # related parameters share one entry
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
