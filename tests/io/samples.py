"""One small file of each text format, all with the points of POINTS."""

POINTS = [[1.5, -2.25, 1234.125], [4.0, 5.5, 6.75], [-7.25, 8.5, 0.0]]
COLORS = [[255, 0, 1], [2, 3, 4], [5, 6, 200]]
ROWS = "1.5 -2.25 1234.125 255 0 1\n4 5.5 6.75 2 3 4\n-7.25 8.5 0 5 6 200\n"

TEXTS = {
    "a.csv": "x,y,z,red,green,blue\n" + ROWS.replace(" ", ","),
    "a.txt": "x y z r g b\n" + ROWS,
    "a.pts": "3\n" + ROWS,
    "a.ply": (
        "ply\nformat ascii 1.0\ncomment Zürich\nelement camera 1\nproperty float zoom\n"
        "element vertex 3\nproperty float x\nproperty float y\nproperty float z\n"
        "property uchar red\nproperty uchar green\nproperty uchar blue\n"
        "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
        f"35\n{ROWS}3 0 1 2\n"
    ),
    # Packed colours are printed as an integer by some writers, and as a float by others.
    "a.pcd": (
        "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\n"
        "WIDTH 3\nHEIGHT 1\nPOINTS 3\nDATA ascii\n"
        "1.5 -2.25 1234.125 16711681\n4 5.5 6.75 1.8475279e-40\n-7.25 8.5 0 4278519496\n"
    ),
    "a.off": f"COFF\n3 1 0\n{ROWS}3 0 1 2\n",
    "a.obj": "".join(f"v {row}\n" for row in ROWS.splitlines()) + "vt 0 0\nf 1 2 3\n",
}
LABELS = (
    "Car 0.00 0 1.85 387.6 181.5 423.8 203.1 1.5 1.75 3.5 -16.5 2.25 58.5 1.57\n"
    "DontCare -1 -1 -10 503.8 169.7 590.6 190.1 -1 -1 -1 -1000 -1000 -1000 -10\n"
    "Cyclist 0.00 3 -1.65 676.6 163.9 688.9 193.9 1.8 0.6 2 4.5 1.3 45.8 -1.55 0.97\n"
)
CALIBRATION = (
    "P0: 7e+02 0 6e+02 0 0 7e+02 1.8e+02 0 0 0 1 0\n"
    "R0_rect: 0 1 0 -1 0 0 0 0 1\n"
    "Tr_velo_to_cam: 0 -1 0 0.5 0 0 -1 0.25 1 0 0 -2\n"
)
