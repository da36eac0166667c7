# GitLab cannot compute a matrix inside a pipeline, so this one starts ci/gitlab-jobs.yml with it.
# If build-system.requires does not give wheelkiln's URL, set the variable WHEELKILN_SOURCE.
matrix:
  image: python:3.12
  script:
    - sh ci/install.sh
    - python -m wheelkiln matrix --by-variant --format gitlab > matrix.yml
    - python -B ci/publish_gitlab.py variables > variables.yml
  artifacts:
    paths: [matrix.yml, variables.yml]

wheels:
  needs: [matrix]
  trigger:
    strategy: depend
    include:
      - artifact: matrix.yml
        job: matrix
      - artifact: variables.yml
        job: matrix
      - local: ci/gitlab-jobs.yml
