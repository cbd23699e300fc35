"""bare_umad.py DEVICE: asks the next switch for its description with no libibumad, as python-rdma does.

It prints what each call gives, which must be the same on a real kernel and on the simulated device.
"""
import errno
import fcntl
import glob
import os
import select
import struct
import sys
from pathlib import Path

REGISTER_AGENT, UNREGISTER_AGENT, ENABLE_PKEY = 0xC01C1B01, 0x40041B02, 0x1B03


def show(what: str, call) -> None:
    try:
        print(f"{what}: {call()}")
    except OSError as failure:
        print(f"{what}: {errno.errorcode[failure.errno]}")


def request(header_size: int, agent: int, route: list[int]) -> bytes:
    header = struct.pack("=5I", agent, 0, 200, 0, 0) + struct.pack(">IIH", 0, 0, 0xFFFF)
    smp = struct.pack(">4BHBBQH14xHH", 1, 0x81, 1, 1, 0, 0, len(route), 7, 0x10, 0xFFFF, 0xFFFF)
    return header.ljust(header_size, b"\0") + (smp.ljust(129, b"\0") + bytes(route)).ljust(256, b"\0")


def answer(record: bytes, header_size: int) -> str:
    _, status, _, _, length = struct.unpack_from("=5I", record)
    text = record[header_size + 64 : header_size + 128].rstrip(b"\0").decode()
    return f"{len(record)} bytes, length {length if status == 0 else '-'}, status {status}, {text!r}"


def exchange(path: str, header_size: int) -> None:
    device = os.open(path, os.O_RDWR)
    if header_size == 64:
        fcntl.ioctl(device, ENABLE_PKEY)
    registration = bytearray(struct.pack("=I16x3B5x", 0, 0, 0x81, 1))
    fcntl.ioctl(device, REGISTER_AGENT, registration)
    agent = struct.unpack_from("=I", registration)[0]
    good = request(header_size, agent, [1])
    show("a late ENABLE_PKEY", lambda: fcntl.ioctl(device, ENABLE_PKEY))
    show("a short write", lambda: os.write(device, good[:70]))
    show("a write", lambda: os.write(device, good))
    show("readable", lambda: select.select([device], [], [], 60)[0] == [device])
    show("a short read", lambda: os.read(device, 100))
    show("a read", lambda: answer(os.read(device, 4096), header_size))
    copy = os.dup(device)
    show("writev on a copy, to nowhere", lambda: os.writev(copy, [request(header_size, agent, [1, 99])]))
    show("a read that blocks", lambda: answer(os.read(copy, 4096), header_size))
    sys.stdout.flush()
    if os.fork() == 0:
        show("a write on the copy, in a child", lambda: os.write(copy, good))
        show("the child's read", lambda: answer(os.read(copy, 4096), header_size))
        sys.stdout.flush()
        os._exit(0)
    os.wait()
    os.set_blocking(device, False)
    show("one that does not", lambda: os.read(device, 4096))
    fcntl.ioctl(device, UNREGISTER_AGENT, struct.pack("=I", agent))
    show("a write with no agent", lambda: os.write(device, good))
    os.close(copy)
    os.close(device)


def main() -> None:
    for folder in map(Path, glob.glob("/sys/class/infiniband_mad/umad*")):
        if (folder / "ibdev").read_text().strip() == sys.argv[1] and (folder / "port").read_text().strip() == "1":
            for header_size in (64, 56):
                exchange(f"/dev/infiniband/{folder.name}", header_size)


main()
