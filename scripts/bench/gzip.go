// Compresses standard input with Go's default gzip, the encoder behind most published layers.
package main

import (
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"log"
	"os"
)

func main() {
	output := bufio.NewWriter(os.Stdout)
	encoder := gzip.NewWriter(output)
	_, err := io.Copy(encoder, os.Stdin)
	if err := errors.Join(err, encoder.Close(), output.Flush()); err != nil {
		log.Fatal(err)
	}
}
