package stored

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/afero"

	"github.com/hook-sync/hook-sync/internal/files"
)

const copySuffix = ".copy"

// Pointer is a File that points to a T.
type Pointer[T any] interface {
	*T
	File
}

// Pair is a file with a spare copy, so that the loss of either one changes nothing.
// It is for one goroutine.
type Pair[T any, P Pointer[T]] struct {
	File string

	// A restart reads its record at every step, and decoding 110 pods each time took a
	// fifth of its CPU. So the last value is used again if the bytes are the same.
	lastData  []byte
	lastValue *T
}

// Read returns the file's value. If the file is missing or damaged but its copy is
// sound, it returns the copy's, and lost says what is wrong with the file. If neither
// can be used, the value is nil and err is the file's. The caller must not change the value.
func (p *Pair[T, P]) Read() (value *T, lost, err error) {
	value, err = p.read(p.File)
	if Lost(err) {
		if spare, spareErr := p.read(p.File + copySuffix); spareErr == nil {
			return spare, err, nil
		}
	}
	return value, nil, err
}

func (p *Pair[T, P]) read(name string) (*T, error) {
	data, err := content(afero.NewOsFs(), name)
	if err == nil && (p.lastValue == nil || !bytes.Equal(data, p.lastData)) {
		value := new(T)
		if err = Decode(data, P(value)); err == nil {
			p.lastData, p.lastValue = data, value
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %q: %w", name, err)
	}
	return p.lastValue, nil
}

// Write stores a value in the file and in its copy. It leaves alone one that holds
// the value already, and first sets aside one that is damaged. The copy is written
// first, so that a kill never leaves it out of date. Callers hold a lock.
func (p *Pair[T, P]) Write(value *T) error {
	data, err := Encode(P(value))
	if err != nil {
		return err
	}
	for _, name := range []string{p.File + copySuffix, p.File} {
		switch _, err := p.read(name); {
		case err == nil && bytes.Equal(p.lastData, data):
			continue
		case errors.Is(err, ErrDamaged):
			if _, err := SetAside(afero.NewOsFs(), name); err != nil {
				return err
			}
		}
		if err := files.ReplaceFile(name, data, fileMode); err != nil {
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
