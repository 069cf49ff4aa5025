"""The reference family's descriptor."""

import attrs

from concepts import ConvAlgorithmSpecialization


@attrs.frozen
class Reference:
    """The naive algorithm, against which the others are checked. It has no tunable parameter."""

    specialization: ConvAlgorithmSpecialization = ConvAlgorithmSpecialization.REFERENCE
