"""The sizes that users reach, for the `sizes` of the benchmarks. docs/suite.md has the sources."""

BATCH = 4096
"""Transitions in one update."""
LENGTH = 4096
"""Consecutive steps of one env."""
SEQUENCES, SEQUENCE_LENGTH = 200, 50
"""A batch for a model with memory, or of images."""
TOKENS, CHATS = 2048, 32

CAPACITY, LARGEST_CAPACITY = 1_000_000, 5_000_000
WRITE = 65_536
"""Steps that go into a buffer at once."""

OBSERVATIONS = 4 * 84 * 84
"""The numbers in an observation that is a stack of Atari frames."""
ATARI, CAMERA = 84, 256
"""The side of an image."""
KEYS = 64
ACTIONS = 256
"""Choices of a discrete action."""

ENVS, ENVS_WITH_IMAGES = 4096, 256
"""Rows of one vectorised env."""
SEPARATE_ENVS = 16
WORKERS = 12
AGENTS = 27
