import subprocess


def call(command, status=0, **options):
    """The output of a command that must end with this status."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False, **options)
    assert done.returncode == status, done.stdout
    return done.stdout
