package stored

import (
	"bytes"
	"errors"
	"io/fs"
	"os"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/files"
)

// The files that keep a pod from being restarted twice are stored twice, so that
// the loss of either one changes nothing.
const copySuffix = ".copy"

// pointer is a File that points to a T.
type pointer[T any] interface {
	*T
	File
}

// ReadOrCopy reads a file that WriteWithCopy wrote. If the file is missing or
// damaged but its copy is sound, it returns the copy, and lost says what is wrong
// with the file. If neither can be used, the value is nil and err is the file's.
func ReadOrCopy[T any, P pointer[T]](file string) (value *T, lost, err error) {
	value = new(T)
	err = ReadFile(file, P(value))
	if err == nil {
		return value, nil, nil
	}
	if Lost(err) {
		value = new(T)
		if ReadFile(file+copySuffix, P(value)) == nil {
			return value, err, nil
		}
	}
	return nil, nil, err
}

// WriteWithCopy stores a value in a file and in its copy. It leaves alone one
// that holds the value already, and first sets aside one that is damaged. The copy
// is written first, so that a kill never leaves it out of date. Callers hold a lock.
func WriteWithCopy[T any, P pointer[T]](file string, value *T) error {
	data, err := Encode(P(value))
	if err != nil {
		return err
	}
	for _, name := range []string{file + copySuffix, file} {
		old, _ := files.ReadPath(name, maxSize) // What cannot be read differs.
		if bytes.Equal(old, data) {
			continue
		}
		if errors.Is(ReadFile(name, P(new(T))), ErrDamaged) {
			if _, err := SetAside(afero.NewOsFs(), name); err != nil {
				return err
			}
		}
		if err := WriteFile(name, P(value)); err != nil {
			return err
		}
	}
	return nil
}

// Retire removes files whose content is now stored elsewhere, and their copies. It sets
// aside one that is not JSON, since nothing of it has been taken over. Callers hold a lock.
func Retire(names ...string) error {
	for _, file := range names {
		for _, name := range []string{file, file + copySuffix} {
			err := ReadFile(name, &Header{})
			if errors.Is(err, ErrDamaged) {
				_, err = SetAside(afero.NewOsFs(), name)
			} else if err == nil {
				err = os.Remove(name)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}
