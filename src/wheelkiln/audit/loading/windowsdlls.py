"""Knows by their names the DLLs that a Windows machine has, and what installs them."""

import re

# The DLLs in System32 of a desktop's Windows 10 that programs link, without the suffix.
_SYSTEM_STEMS = """
    aclui activeds advapi32 advpack amsi authz avicap32 avifil32 avrt bcrypt bcryptprimitives
    bluetoothapis cabinet cfgmgr32 clusapi combase comctl32 comdlg32 coremessaging credui crypt32
    cryptbase cryptnet cryptsp cryptui d2d1 d3d10 d3d10_1 d3d11 d3d12 d3d9 d3dcompiler_47 dbgcore
    dbgeng dbghelp dcomp ddraw dhcpcsvc dhcpcsvc6 dinput8 directml dnsapi dsound dsrole dwmapi
    dwrite dxcore dxgi dxva2 esent evr faultrep fltlib fontsub fwpuclnt gdi32 gdiplus glu32 hid
    httpapi icu icuin icuuc imagehlp imm32 iphlpapi kernel32 kernelbase ksuser ktmw32 loadperf
    logoncli lz32 magnification mapi32 mf mfcore mfplat mfplay mfreadwrite mfsensorgroup mmdevapi
    mpr mprapi msacm32 mscms mscoree msdmo msi msimg32 msvcp_win msvcrt msvfw32 mswsock ncrypt
    netapi32 netutils newdev normaliz ntdll ntdsapi odbc32 odbccp32 ole32 oleacc oleaut32 oledlg
    opengl32 pdh powrprof propsys psapi quartz qwave rasapi32 rpcrt4 rstrtmgr samcli sechost secur32
    sensapi setupapi sfc shcore shell32 shfolder shlwapi snmpapi srvcli sspicli tbs tdh ucrtbase
    uiautomationcore urlmon user32 userenv usp10 uxtheme version virtdisk webservices websocket wer
    wevtapi windowscodecs winhttp wininet winmm winscard wintrust winusb wkscli wlanapi wldap32
    ws2_32 wsock32 wtsapi32 xaudio2_9 xinput1_4 xinput9_1_0 xmllite
"""
SYSTEM_DLLS = frozenset(
    {*(f"{stem}.dll" for stem in _SYSTEM_STEMS.split()), "bthprops.cpl", "winspool.drv"}
)
# An API set is a name that the loader itself maps to one of the system's DLLs.
_API_SET = re.compile(r"(api|ext)-ms-[\w-]+\.dll")

# These lie beside python.exe, as do the libraries of CPython itself.
OF_PYTHON = re.compile(r"(vcruntime140(_1)?|libpypy3[\d.]*-c)\.dll", re.IGNORECASE)
OF_REDISTRIBUTABLE = re.compile(
    r"((msvcp|msvcr|vcomp|concrt|vccorlib|vcamp|mfc|mfcm)\d{2,3}u?"
    r"(_\d|_atomic_wait|_codecvt_ids)?|vcruntime140_threads)\.dll",
    re.IGNORECASE,
)
# Microsoft does not let anyone pass these on.
DEBUG_RUNTIME = re.compile(
    r"(ucrtbased|vcruntime140(_1|_threads)?d|(msvcp|msvcr|vcomp|concrt|vccorlib|mfc)\d{2,3}u?"
    r"(_\d)?d(_atomic_wait|_codecvt_ids)?)\.dll",
    re.IGNORECASE,
)
OF_NVIDIAS_DRIVER = re.compile(
    r"(nvcuda|nvml|nvapi(64)?|nvcuvid|nvencodeapi(64)?|nvofapi(64)?|nvoptix)\.dll", re.IGNORECASE
)
OF_GPU_DRIVERS = re.compile(r"(opencl|vulkan-1|ze_loader|amdhip64(_\d+)?)\.dll", re.IGNORECASE)


def is_of_system(name: str) -> bool:
    """Return whether Windows itself has the DLL."""
    file_name = name.lower() if "." in name else f"{name.lower()}.dll"
    return file_name in SYSTEM_DLLS or bool(_API_SET.fullmatch(file_name))
