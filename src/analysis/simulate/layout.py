from analysis.simulate.files import Biobank as Layout  # noqa: F401
