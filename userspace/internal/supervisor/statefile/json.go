package statefile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
)

// ReadJSON decodes a file whose "version" member must have the given value. A missing file is no error.
// Unless the file is found and whole, the record is zero.
//
// An error about the content calls the file by name, which is empty if the caller says which file it is.
func ReadJSON[Record any](path, name string, version int) (record Record, found bool, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return record, false, nil
	} else if err != nil {
		return record, false, err
	}
	var stored Record
	var format struct {
		Version int `json:"version"`
	}
	err = cmp.Or(json.Unmarshal(text, &stored), json.Unmarshal(text, &format))
	switch {
	case err != nil && name != "":
		return record, false, fmt.Errorf("%s: %w", name, err)
	case err != nil:
		return record, false, err
	case format.Version != version:
		return record, false, fmt.Errorf("%s has format version %d, and this program reads version %d", cmp.Or(name, "it"), format.Version, version)
	}
	return stored, true, nil
}
