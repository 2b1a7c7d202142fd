package rdma

// Released is closed once the connection holds nothing of the device. After Close, that is when what
// was written has been delivered or given up, so a process that has closed it may then exit.
func (c *Conn) Released() <-chan struct{} { return c.released }
