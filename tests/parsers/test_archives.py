import pytest

from chartsift.errors import UserError
from chartsift.parsers.archives import ArchiveMember, members


def listed(path):
    return {one.name: one.path.read_bytes() if isinstance(one, ArchiveMember) else one.cause for one in members(path)}


def test_files_come_out_and_clutter_does_not(save):
    inner = save({"c.txt": "c"}).read_bytes()
    clutter = dict.fromkeys(["__MACOSX/._a", "x/.DS_Store", "x/Thumbs.db", "x/"], "")
    path = save({"x\\폐.txt": "a", "more.zip": inner} | clutter)
    assert listed(path) == {"x/폐.txt": b"a", "more.zip/c.txt": b"c"}


def test_names_from_korean_windows(save):
    packed = save({"XXXXXX.txt": "a"}).read_bytes().replace(b"XXXXXX", "판독문".encode("cp949"))
    assert listed(save(packed)) == {"판독문.txt": b"a"}


@pytest.mark.parametrize("name", ["../a", "/a", "C:\\a", "b/../../a"])
def test_a_path_may_not_leave_the_archive(save, name):
    assert list(listed(save({name: "a", "b": "b"})).values()) == ["Its path leads outside the ZIP.", b"b"]


@pytest.mark.parametrize(("offset", "cause"), [(8, "password"), (16, "damaged")])
def test_a_locked_or_damaged_member_fails_alone(save, offset, cause):
    packed = bytearray(save({"a": "a", "b": "b"}).read_bytes())
    packed[packed.index(b"PK\x01\x02") + offset] ^= 1
    found = listed(save(packed))
    assert (cause in found["a"], found["b"]) == (True, b"b")


def test_nesting_has_a_limit(save):
    path = save({"a": "a"})
    for _ in range(3):
        path = save({"z.zip": path.read_bytes()})
    assert "nested" in listed(path)["z.zip/z.zip/z.zip"]


def test_a_bomb_or_a_cut_archive_is_refused_before_unpacking(save):
    packed = bytearray(save({"a": "a"}).read_bytes())
    with pytest.raises(UserError, match="cut short"):
        listed(save(packed[:-9]))
    packed[packed.index(b"PK\x01\x02") + 27] = 0x7F
    with pytest.raises(UserError, match="expands"):
        listed(save(packed))
