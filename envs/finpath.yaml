# What the jobs import. finpath itself is found through the Python that started Snakemake, so the versions must agree.
# conda-forge lacks some of the libraries for this Python, so pip installs them all.
channels:
  - conda-forge
dependencies:
  - python=3.15
  - pip
  - pip:
      - basemap-data-hires>=2.0
      - dask[array]>=2027.1
      - filelock>=4.7
      - geopandas>=1.2
      - jinja2>=3.1
      - matplotlib>=3.11
      - netcdf4>=1.7
      - numba>=0.68
      - numpy>=2.5
      - openpyxl>=3.1
      - pandas>=3.1
      - pyarrow>=27.0
      - pydantic>=2.14
      - pyogrio>=0.13
      - pyproj>=3.8
      - pywavelets>=1.10
      - pyyaml>=6.0
      - rasterio>=1.5
      - scikit-learn>=1.10
      - scipy>=1.18
      - shapely>=2.2
      - charset-normalizer>=3.5
      - threadpoolctl>=3.8
      - tqdm>=4.70
      - tzdata
      - xarray>=2026.12
      - xlrd>=2.0
      - zarr>=3.5
