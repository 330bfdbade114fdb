package lambdasim

import (
	"archive/zip"
	"os"
)

// Unpack extracts a function's or a layer's zip. As in Lambda, only what the zip marks as executable is.
func Unpack(path, dir string) error {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	return os.CopyFS(dir, archive)
}
