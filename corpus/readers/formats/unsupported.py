"""Name the known formats that are not read, by how their files begin."""

import re

from abc_control.common.errors import InputError

_KINDS = {
    rb"PK\x03\x04|\x1f\x8b": "an archive within an archive",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[ \0]": "a 7z, RAR or tar archive",
    rb"\x28\xb5\x2f\xfd|\x04\x22\x4d\x18": "compressed with zstd or LZ4",
    rb"\xd0\xcf\x11\xe0": "an old or password-protected workbook",
    rb"\x93NUMPY": "a single NumPy array",
    rb"\x80[\x02-\x05]": "a pickle, which could run code",
    rb"SQLite format|.{8}DUCK[\0-\x7f]\0\0|\0\x01\0\0Standard (Jet|ACE)": "a database",
    rb"\0{12}\xc2\xea\x81\x60": "a SAS data set (sas7bdat)",
    rb"HEADER RECORD\*{7}LIBV8|\*\*COMPRESSED\*\*": "a SAS transport file, but not of version 5",
    rb"\$FL[23]": "an SPSS file",
    rb"RD[ABX][23]\n|X\n\0\0\0[\x02\x03]": "an R data file",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file",
    rb"CDF[\x01\x02\x05]": "a NetCDF file",
    rb"TDSm.\0\0\0": "a LabVIEW TDMS file",
    rb"MDF {5}\d|UnFinMF ": "an ASAM MDF file",
    rb"#ROSBAG V|\x89MCAP": "a ROS bag or an MCAP file",
    rb"Obj\x01": "an Avro file",
    rb"ORC[\0-\x08\x11]|ORC\n[\0-\x08]": "an ORC file",
    rb"FEA1\0": "a Feather file of version 1",
    rb"(?i:(\xef\xbb\xbf)?\s*<(\?xml|!doctype html|html))": "XML or HTML",
    rb"%PDF": "a PDF file",
    rb"\x89PNG|\xff\xd8\xff": "an image",
}
_MEMBERS = {
    "content.xml": "an OpenDocument file",
    "workbook.bin": "a binary workbook (xlsb)",
    "document.xml": "a Word document",
    "Document.iwa": "an Apple Numbers file",
    "data.pkl": "a torch file, which is a pickle and could run code",
}


def refuse_unread(head: bytes, name: str) -> None:
    _refuse([kind for start, kind in _KINDS.items() if re.match(start, head, re.S)], name)


def refuse_unread_zip(members: list[str], name: str) -> None:
    files = {member.rpartition("/")[2] for member in members}
    _refuse([kind for member, kind in _MEMBERS.items() if member in files], name)


def _refuse(kinds: list[str], name: str) -> None:
    if kinds:
        raise InputError(f"{name} is {kinds[0]}. Save the log as CSV, xlsx, Parquet or npz.")
