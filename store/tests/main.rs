mod damage;
mod embedded;
mod faults;
mod full_disk;
mod recovery;
mod sealing;
mod support;
