import re

from tests.common import python


def test_the_gan_learns_the_statistics_of_the_digits():
    before, after = map(float, re.findall(r"training: ([\d.]+)", python("examples/gan.py", "--steps", 600).stdout))
    assert after < before / 3
