"""Who is enrolled, in small files, so that finding or changing one speaker costs the same in any gallery.

They are no database, so a directory opens on read-only and network file systems whatever befell its last writer.
"""

from collections.abc import Callable, Iterator

import msgspec

from speakerlib.store.records import GROUP_SIZE, Bucket, Manifest, Speaker, bucket_number


def decode_group(data: bytes) -> list[Speaker]:
    return msgspec.json.decode(data, type=list[Speaker])


class Index:
    """The speakers of one revision. It reads its files as they are needed."""

    def __init__(
        self, manifest: Manifest, read: Callable[[str], bytes], decode: Callable[[bytes], list[Speaker]] = decode_group
    ) -> None:
        """`read` gives the file of the index that has this digest, and `decode` suits the format of its groups."""
        self.manifest = manifest
        self._read = read
        self._decode = decode
        self._groups: dict[int, list[Speaker]] = {}
        self._buckets: dict[int, Bucket] = {}

    def __len__(self) -> int:
        return self.manifest.count

    def __iter__(self) -> Iterator[Speaker]:
        return (speaker for number in range(len(self.manifest.groups)) for speaker in self.group(number))

    def at(self, place: int) -> Speaker:
        return self.group(place // GROUP_SIZE)[place % GROUP_SIZE]

    def group(self, number: int) -> list[Speaker]:
        if number not in self._groups:
            self._groups[number] = self._decode(self._read(self.manifest.groups[number]))
        return self._groups[number]

    def in_bucket_order(self) -> Iterator[Speaker]:
        """Yields the models in an order that only their names decide. The first few cost one file each to read."""
        for number in sorted(self.manifest.buckets):
            yield from filter(None, map(self.get, sorted(self._numbered_bucket(number))))

    def _bucket(self, name: str) -> Bucket:
        return self._numbered_bucket(bucket_number(name))

    def _numbered_bucket(self, number: int) -> Bucket:
        if number not in self._buckets:
            stored = self.manifest.buckets.get(number)
            self._buckets[number] = msgspec.json.decode(self._read(stored), type=Bucket) if stored else {}
        return self._buckets[number]

    def places(self, name: str) -> list[int]:
        """Returns the places of the model that has this name, and of those that belong to this person."""
        return self._bucket(name).get(name, [])

    def place(self, name: str) -> int | None:
        """Returns the place of the model that has this name."""
        return next((place for place in self.places(name) if self.at(place).name == name), None)

    def get(self, name: str) -> Speaker | None:
        place = self.place(name)
        return None if place is None else self.at(place)


class IndexEditor(Index):
    """Changes the manifest that it is given."""

    def migrate(self, old: Index) -> None:
        """Takes over every group of an index in an older format, so that `save` writes them all anew."""
        self._groups = {number: list(old.group(number)) for number in range(len(old.manifest.groups))}

    def put(self, speaker: Speaker, replacing: str | None = None) -> None:
        """Replaces the model of that name, or the one named `replacing`, or else adds one at the end."""
        place = self.place(replacing or speaker.name)
        if place is not None:
            self._fill(place, speaker)
            return
        number, offset = divmod(len(self), GROUP_SIZE)
        if offset == 0:
            self.manifest.groups.append("")
            self._groups[number] = []
        self.group(number).append(speaker)
        self._link(speaker, len(self))
        self.manifest.count += 1

    def delete(self, place: int) -> None:
        """The last speaker moves into the gap, so that no one else has to."""
        self.manifest.count -= 1
        last = len(self)
        moved = self.at(last)
        self._unlink(moved, last)
        self.group(last // GROUP_SIZE).pop()
        if last % GROUP_SIZE == 0:
            self.manifest.groups.pop()
            del self._groups[last // GROUP_SIZE]
        if place != last:
            self._fill(place, moved)

    def save(self, write: Callable[[bytes], str]) -> None:
        """Gives `write` every file that may have changed, and puts the digests that it returns in the manifest."""
        for number, group in self._groups.items():
            self.manifest.groups[number] = write(msgspec.json.encode(group))
        for number, bucket in self._buckets.items():
            self.manifest.buckets.pop(number, None)
            if bucket:
                self.manifest.buckets[number] = write(msgspec.json.encode(bucket, order="sorted"))
        self.manifest.buckets = dict(sorted(self.manifest.buckets.items()))

    def _fill(self, place: int, speaker: Speaker) -> None:
        self._unlink(self.at(place), place)
        self.group(place // GROUP_SIZE)[place % GROUP_SIZE] = speaker
        self._link(speaker, place)

    def _link(self, speaker: Speaker, place: int) -> None:
        for name in {speaker.name, speaker.person}:
            self._bucket(name).setdefault(name, []).append(place)

    def _unlink(self, speaker: Speaker, place: int) -> None:
        for name in {speaker.name, speaker.person}:
            self.places(name).remove(place)
            if not self.places(name):
                del self._bucket(name)[name]
