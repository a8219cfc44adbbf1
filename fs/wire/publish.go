package wire

// PublishLevel is the first that has Publish, RemoveUnchanged and Concat.
const PublishLevel = 2
