"""A script that asks the CUDA driver itself for the visible devices, and prints them as JSON.

It serves where nvidia-smi cannot tell: MIG slices, the order of unlike cards, memory shared with the host.
It imports nothing from this package, and ends with a non-zero status where there is no driver.
"""

import ctypes
import json
import uuid

_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


def _call(driver: ctypes.CDLL, function: str, *arguments: object) -> None:
    if status := getattr(driver, function)(*arguments):
        raise OSError(f"{function} returned {status}")


def _integer(driver: ctypes.CDLL, function: str, *arguments: int) -> int:
    value = ctypes.c_int()
    _call(driver, function, ctypes.byref(value), *arguments)
    return value.value


def _describe(driver: ctypes.CDLL, ordinal: int) -> dict[str, object]:
    device = _integer(driver, "cuDeviceGet", ordinal)
    name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    _call(driver, "cuDeviceGetName", name, len(name), device)
    _call(driver, "cuDeviceGetUuid_v2", identity, device)
    context, free, total = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
    _call(driver, "cuDeviceTotalMem_v2", ctypes.byref(total), device)
    # Free memory is known only inside a context. A card that refuses one is full or taken, and has none free.
    if driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0:
        _call(driver, "cuCtxSetCurrent", context)
        _call(driver, "cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        _call(driver, "cuDevicePrimaryCtxRelease_v2", device)
    return {
        "name": name.value.decode(),
        "compute_capability": [_integer(driver, "cuDeviceGetAttribute", key, device) for key in _CAPABILITY_ATTRIBUTES],
        "total_bytes": total.value,
        "free_bytes": free.value,
        "uuid": f"GPU-{uuid.UUID(bytes=identity.raw)}",
    }


def main() -> None:
    driver = ctypes.CDLL("libcuda.so.1")
    _call(driver, "cuInit", 0)
    print(json.dumps([_describe(driver, ordinal) for ordinal in range(_integer(driver, "cuDeviceGetCount"))]))


if __name__ == "__main__":
    main()
